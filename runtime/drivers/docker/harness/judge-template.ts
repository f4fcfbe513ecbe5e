/** Judges the text of a rendered template, as strictly as a stack that sandfleet built. */

import type { ComposeTemplate } from "../../../../components/docker/compose-template.js";
import { ceilingOf } from "../../../../core/ceiling.js";
import { projectOf } from "../../../../core/compose/project.js";
import type { Finding } from "../../../../core/findings.js";
import { GATEWAY_SERVICE } from "../../../../core/service.js";
import { Graph, type Resource, UNKNOWN } from "../../../../policy-packs/graph.js";
import { judge } from "../../../../policy-packs/judge.js";
import { EXCEPTION_UNUSED } from "../../../../policy-packs/review-rules.js";
import { CONTAINER, IMAGE } from "../../../../policy-packs/rules/docker/types.js";
import { graphsOfCompose } from "../../../../policy-packs/sources/compose/index.js";
import { resourceOf } from "../../../../policy-packs/sources/pulumi.js";
import type { Source } from "./source.js";

const FILE = "/template.compose.yaml";

/** Adds what the rules need to recognise the gateway, which a review of a compose file does not read. */
function asGateway(resource: Resource, { services }: ComposeTemplate): Resource {
  const { image, build, networks = {} } = services[GATEWAY_SERVICE] ?? {};
  if (resource.type === IMAGE) return resourceOf({ urn: resource.urn, type: IMAGE, inputs: { name: image, build } });
  const networksAdvanced = Object.entries(networks).map(([key, endpoint]) => ({
    name: `network ${key}`,
    ipv4Address: endpoint.ipv4_address,
  }));
  return { ...resource, props: { ...resource.props, image, networksAdvanced } };
}

/** The text has the values, and no longer shows which of them came from a secret. */
function withSecrets(resource: Resource, names: string[]): Resource {
  const entries = (resource.props.envs ?? []) as string[];
  const envs = entries.map((entry) => (names.some((name) => entry.startsWith(`${name}=`)) ? UNKNOWN : entry));
  const secretPaths = envs.flatMap((entry, index) => (entry === UNKNOWN ? `envs.${index}` : []));
  return { ...resource, props: { ...resource.props, envs }, secretPaths };
}

export function judgeTemplate(text: string, { environment, locate }: Source): Finding[] {
  const value = JSON.parse(text);
  const project = projectOf([{ value, locate: () => ({ file: FILE }) }], FILE, {
    read: () => undefined,
    variables: {},
  });
  const inSource = (resource: Resource): Resource => ({
    ...resource,
    locate(input) {
      const path = resource.locate?.(input).path ?? input;
      const key = (path.split(".")[0] ?? "").replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());
      return { ...locate?.(["services", resource.name, key]), path };
    },
  });
  const complete = (resource: Resource): Resource => {
    const isPart = resource.type === CONTAINER || resource.type === IMAGE;
    if (isPart && resource.name === GATEWAY_SERVICE) return asGateway(resource, value);
    const secrets = resource.type === CONTAINER ? environment.services[resource.name]?.secretVariables : undefined;
    return secrets?.length ? withSecrets(resource, secrets) : resource;
  };
  const graphs = graphsOfCompose(project).map(({ resources }) => new Graph(resources.map(complete).map(inSource)));
  // An exception may be meant for another sample.
  return judge(graphs, ceilingOf(environment)).filter(({ rule }) => rule !== EXCEPTION_UNUSED.id);
}
