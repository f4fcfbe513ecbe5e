import { type Graph, type Resource, UNKNOWN } from "../../graph.js";
import { advice, always, exceeds, type Observation, type Rule, unproven } from "../../rule.js";
import { field, items, number, text } from "../../values.js";
import { layersOf, secretsIn } from "../guest-text.js";
import { UNDERSTOOD_TYPES } from "./known-inputs.js";
import { layoutOf } from "./layout.js";
import { launchTags, scalingGroupsOf } from "./scaling-groups.js";
import { type Tags, tagsOf } from "./tags.js";
import { INSTANCE, LAUNCH_TEMPLATE, SCALING_GROUP } from "./types.js";

export const hostLevel: Rule = {
  id: "ec2-host-level",
  axis: "host",
  requirement: "At H3 a guest is a virtual machine, which a bare-metal instance is not.",
  fix: "Use an instance type that is not `.metal`.",
  workloads: { types: [INSTANCE, SCALING_GROUP], bestLevel: "H3" },
  appliesTo: (profile) => profile.host === "H3",

  *check(graph) {
    for (const { resource } of layoutOf(graph).guests) {
      const type = text(resource.props.instanceType);
      if (type === UNKNOWN) yield unproven(resource, "instanceType");
      else if (type === undefined)
        yield unproven(resource, "instanceType", "whatever launches it chooses the type", "Set `instanceType`.");
      else if (type.includes(".metal"))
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
      const hops = number(option("httpPutResponseHopLimit"));
      if (tokens === UNKNOWN) yield unproven(resource, "metadataOptions.httpTokens");
      else if (tokens !== "required")
        yield exceeds(
          resource,
          "metadataOptions.httpTokens",
          "any forged GET request can fetch the role's credentials",
        );
      if (hops === UNKNOWN) yield unproven(resource, "metadataOptions.httpPutResponseHopLimit");
      // The provider sends no hop limit for 0.
      else if (hops === undefined || hops < 1)
        yield unproven(
          resource,
          "metadataOptions.httpPutResponseHopLimit",
          "the AMI or the account chooses it, and current AMIs choose 2",
        );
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

/** What AMIs call their root device. A mapping for any other name adds a disk, and leaves the root as the AMI has it. */
const ROOT_DEVICES: readonly unknown[] = ["/dev/sda1", "/dev/xvda"];

/** Each EBS disk with its path. A root disk that is not described is there all the same. */
function disksOf({ type, props }: Resource): [path: string, disk: unknown][] {
  if (type === INSTANCE)
    return [["rootBlockDevice", props.rootBlockDevice], ...items(props.ebsBlockDevices, "ebsBlockDevices")];
  const mappings = items(props.blockDeviceMappings, "blockDeviceMappings");
  const isRoot = (mapping: unknown): boolean => ROOT_DEVICES.includes(field(mapping, "deviceName"));
  const isNoEbsDisk = (mapping: unknown): boolean =>
    !isRoot(mapping) &&
    !field(mapping, "ebs") &&
    ["noDevice", "virtualName"].some((key) => typeof field(mapping, key) === "string");
  const disks = mappings
    .filter(([, mapping]) => !isNoEbsDisk(mapping))
    .map(([path, mapping]): [string, unknown] => [`${path}.ebs`, field(mapping, "ebs")]);
  if (mappings.some(([, mapping]) => isRoot(mapping))) return disks;
  const mayHaveRoot = mappings.some(([, mapping]) => field(mapping, "deviceName") === UNKNOWN);
  return [...disks, ["blockDeviceMappings", mayHaveRoot ? UNKNOWN : undefined]];
}

export const encryptedDisks: Rule = {
  id: "ec2-encrypted-disks",
  axis: "secrets",
  requirement: "Every EBS disk is encrypted, and none starts from a snapshot other than the image's.",
  fix: "Set `encrypted: true` on the root disk, which a launch template calls /dev/sda1 or /dev/xvda, and on every other.",
  appliesTo: always,

  *check(graph) {
    for (const { resource } of layoutOf(graph).machines) {
      for (const [path, disk] of disksOf(resource)) {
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

/** The first line of user data, or a MIME part's type, by which cloud-init fetches more. */
const INCLUDES_URL = /^\s*#include(-once)?\s|text\/x-include(-once)?-url/i;

function* judgeUserData(graph: Graph, resource: Resource, input: string): Generator<Observation> {
  const written = text(resource.props[input]);
  if (written === undefined) return;
  if (written !== UNKNOWN) {
    yield* secretsIn(resource, input, written);
    if (layersOf(written).layers.some((layer) => INCLUDES_URL.test(layer)))
      yield unproven(
        resource,
        input,
        "has cloud-init fetch more, which cannot be seen",
        "Write it all in the user data.",
      );
    return;
  }
  if (resource.secretPaths?.includes(input))
    return yield unproven(resource, input, "a secret is passed in, and whatever runs in the guest can read it");
  // The id or address of a network's part is no credential; any other output may be.
  const sources = graph.referencedBy(resource, input);
  const isFromParts = sources.length > 0 && sources.every((source) => UNDERSTOOD_TYPES.includes(source?.type ?? ""));
  const message = "is built from outputs, so a preview cannot show whether the text around them holds a credential";
  yield isFromParts ? advice(resource, input, message, "Check `pulumi stack export` too.") : unproven(resource, input);
}

/** The metadata service shows an instance its tags unless it is told not to; the default is the account's. */
function* judgeTags(graph: Graph, resource: Resource): Generator<Observation> {
  const option = (key: string): unknown => field(resource.props.metadataOptions, key);
  if (option("instanceMetadataTags") === "disabled" || option("httpEndpoint") === "disabled") return;
  const launched = scalingGroupsOf(graph, resource).map((group): [Resource, Tags] => [
    group,
    launchTags(graph, group, resource),
  ]);
  const holders: [Resource, Tags][] = launched.length > 0 ? launched : [[resource, tagsOf(graph, resource)]];
  for (const [holder, tags] of holders) {
    const path = holder.type === LAUNCH_TEMPLATE ? "tagSpecifications" : "tags";
    for (const [key, value] of Object.entries(tags === UNKNOWN ? {} : tags)) {
      if (typeof value === "string") yield* secretsIn(holder, path, `${key}=${value}`);
    }
    if (holder.secretPaths?.some((secret) => secret.split(".")[0] === path))
      yield unproven(
        holder,
        path,
        "a tag is secret, and the guest can read its tags",
        "Set `instanceMetadataTags` to disabled.",
      );
  }
}

export const noSecrets: Rule = {
  id: "ec2-no-secrets",
  axis: "secrets",
  requirement: "No credential goes into an instance's user data, however it is packed, or into tags that it can read.",
  fix: "Keep the credential outside the sandbox, and revoke it if the file was shared.",
  appliesTo: always,

  *check(graph) {
    for (const { resource } of layoutOf(graph).machines) {
      yield* judgeUserData(graph, resource, "userData");
      yield* judgeUserData(graph, resource, "userDataBase64");
      yield* judgeTags(graph, resource);
    }
  },
};
