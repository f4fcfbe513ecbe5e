import { credentialIn, looksSecret } from "../../../core/secrets.js";
import { UNKNOWN } from "../../graph.js";
import { advice, always, exceeds, type Rule, unproven } from "../../rule.js";
import { field, items, number, text } from "../../values.js";
import { userDataOf } from "./gateway-user-data.js";
import { UNDERSTOOD_TYPES } from "./known-inputs.js";
import { layoutOf } from "./layout.js";
import { INSTANCE } from "./types.js";

export const hostLevel: Rule = {
  id: "ec2-host-level",
  axis: "host",
  requirement: "At H3 a guest is a virtual machine, which a bare-metal instance is not.",
  fix: "Use an instance type that is not `.metal`.",
  workloads: { types: [INSTANCE], bestLevel: "H3" },
  appliesTo: (profile) => profile.host === "H3",

  *check(graph) {
    for (const { resource } of layoutOf(graph).guests) {
      const type = text(resource.props.instanceType);
      if (type === UNKNOWN) yield unproven(resource, "instanceType");
      else if (type?.includes(".metal"))
        yield exceeds(resource, "instanceType", "there is no hypervisor between the guest and the machine");
    }
  },
};

export const imdsV2: Rule = {
  id: "ec2-imdsv2",
  axis: "iam",
  requirement: "The metadata service is off, or requires tokens that travel one hop.",
  fix: 'Set `metadataOptions: { httpTokens: "required", httpPutResponseHopLimit: 1 }`.',
  appliesTo: always,

  *check(graph) {
    for (const { resource } of layoutOf(graph).machines) {
      const option = (key: string): unknown => field(resource.props.metadataOptions, key);
      if (option("httpEndpoint") === "disabled") continue;
      const tokens = text(option("httpTokens"));
      const hops = number(option("httpPutResponseHopLimit")) ?? 1;
      if (tokens === UNKNOWN) yield unproven(resource, "metadataOptions.httpTokens");
      else if (tokens !== "required")
        yield exceeds(
          resource,
          "metadataOptions.httpTokens",
          "any forged GET request can fetch the role's credentials",
        );
      if (hops === UNKNOWN) yield unproven(resource, "metadataOptions.httpPutResponseHopLimit");
      else if (hops > 1)
        yield exceeds(
          resource,
          "metadataOptions.httpPutResponseHopLimit",
          "containers in the guest can fetch the role's credentials",
        );
    }
  },
};

export const noKeyPair: Rule = {
  id: "ec2-no-key-pair",
  axis: "iam",
  requirement: "An instance has no key pair.",
  fix: "Remove `keyName`; commands arrive through SSM.",
  appliesTo: always,

  *check(graph) {
    for (const { resource } of layoutOf(graph).machines) {
      const key = text(resource.props.keyName);
      if (key === UNKNOWN) yield unproven(resource, "keyName");
      else if (key !== undefined) yield exceeds(resource, "keyName", "whoever holds the key can log in");
    }
  },
};

export const encryptedDisks: Rule = {
  id: "ec2-encrypted-disks",
  axis: "secrets",
  requirement: "Every EBS disk is encrypted, and none starts from a snapshot other than the image's.",
  fix: "Set `encrypted: true` on the root disk and on every other.",
  appliesTo: always,

  *check(graph) {
    for (const { resource } of layoutOf(graph).machines) {
      const { rootBlockDevice, ebsBlockDevices, blockDeviceMappings } = resource.props;
      const mapped = items(blockDeviceMappings, "blockDeviceMappings").map(([path, mapping]): [string, unknown] => [
        `${path}.ebs`,
        field(mapping, "ebs"),
      ]);
      const disks: [string, unknown][] =
        resource.type === INSTANCE
          ? [["rootBlockDevice", rootBlockDevice], ...items(ebsBlockDevices, "ebsBlockDevices")]
          : mapped.length > 0
            ? mapped
            : [["blockDeviceMappings", undefined]];
      for (const [path, disk] of disks) {
        const encrypted = field(disk, "encrypted");
        if (encrypted === UNKNOWN) yield unproven(resource, `${path}.encrypted`);
        else if (encrypted !== true && encrypted !== "true")
          yield exceeds(resource, `${path}.encrypted`, "the disk and its snapshots are not encrypted");
        if (text(field(disk, "snapshotId")) !== undefined) {
          yield unproven(
            resource,
            `${path}.snapshotId`,
            "the guest can read whatever that snapshot holds",
            "Build the data into the AMI.",
          );
        }
      }
    }
  },
};

export const noSecrets: Rule = {
  id: "ec2-no-secrets",
  axis: "secrets",
  requirement: "No credential goes into an instance's user data.",
  fix: "Keep the credential outside the sandbox, and revoke it if the file was shared.",
  appliesTo: always,

  *check(graph) {
    for (const { resource } of layoutOf(graph).machines) {
      for (const [input, script] of userDataOf(resource)) {
        if (script === UNKNOWN) {
          // The id or address of a network's part is no credential; anything else may be.
          const sources = graph.referencedBy(resource, input);
          const isHarmless =
            sources.length > 0 && sources.every((source) => UNDERSTOOD_TYPES.includes(source?.type ?? ""));
          if (resource.secretPaths?.includes(input))
            yield unproven(resource, input, "a secret is passed in, and whatever runs in the guest can read it");
          else if (!isHarmless) yield unproven(resource, input);
          continue;
        }
        const kind = credentialIn(script);
        if (kind) yield exceeds(resource, input, `holds ${kind}`);
        else if (script.split(/\s+/).some(looksSecret))
          yield advice(resource, input, "seems to hold a password or key; the agent can read it");
      }
    }
  },
};
