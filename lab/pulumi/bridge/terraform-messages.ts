// The messages of tfplugin.proto, as @grpc/proto-loader presents them.

export interface DynamicValue {
  msgpack?: Uint8Array;
}

export interface Path {
  steps: { attributeName?: string }[];
}

export interface Diagnostic {
  severity?: number;
  summary?: string;
  detail?: string;
  attribute?: Path;
}

export const Nesting = { single: 1, list: 2, set: 3, map: 4, group: 5 } as const;

export interface Attribute {
  name: string;
  /** A type in JSON, such as `["set","string"]`. */
  type?: Uint8Array;
  nestedType?: { attributes: Attribute[]; nesting: number };
  computed?: boolean;
  sensitive?: boolean;
}

export interface Block {
  attributes: Attribute[];
  blockTypes: { typeName: string; block: Block; nesting: number; maxItems?: number }[];
}

export interface Schemas {
  provider: { block: Block };
  resourceSchemas: Record<string, { block: Block }>;
  dataSourceSchemas: Record<string, { block: Block }>;
}

interface TypedConfig {
  typeName: string;
  config: DynamicValue;
}

type Method<Request, Response = unknown> = [request: Request, response: Response & { diagnostics: Diagnostic[] }];

export interface Methods {
  GetProviderSchema: Method<object, Schemas>;
  ValidateProviderConfig: Method<{ config: DynamicValue }, { preparedConfig?: DynamicValue }>;
  ConfigureProvider: Method<{ terraformVersion: string; config: DynamicValue }>;
  ValidateResourceConfig: Method<TypedConfig>;
  PlanResourceChange: Method<
    TypedConfig & { priorState: DynamicValue; proposedNewState: DynamicValue; priorPrivate?: Uint8Array },
    { plannedState?: DynamicValue; requiresReplace: Path[]; plannedPrivate?: Uint8Array }
  >;
  ApplyResourceChange: Method<
    TypedConfig & { priorState: DynamicValue; plannedState: DynamicValue; plannedPrivate?: Uint8Array },
    { newState?: DynamicValue; private?: Uint8Array }
  >;
  ReadResource: Method<
    { typeName: string; currentState: DynamicValue; private?: Uint8Array },
    { newState?: DynamicValue; private?: Uint8Array }
  >;
  ReadDataSource: Method<TypedConfig, { state?: DynamicValue }>;
}
