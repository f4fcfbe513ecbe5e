import type { Defaults } from "../defaults.js";
import type { PackageTables } from "../package-tables.js";

/** Those of Pulumi's Docker provider 5.2: each default of the Terraform schema that is not false, 0 or "". */
const DEFAULTS: Record<string, Defaults> = {
  docker_container: {
    containerReadRefreshTimeoutMilliseconds: 15_000,
    "deviceRequests.driver": "cdi",
    "devices.permissions": "rwm",
    "healthcheck.interval": "0s",
    "healthcheck.startInterval": "0s",
    "healthcheck.startPeriod": "0s",
    "healthcheck.timeout": "0s",
    mustRun: true,
    networkMode: "bridge",
    "ports.ip": "0.0.0.0",
    "ports.protocol": "tcp",
    removeVolumes: true,
    restart: "no",
    start: true,
    waitTimeout: 60,
  },
  docker_image: {
    "build.builder": process.env.BUILDX_BUILDER || undefined,
    "build.dockerfile": "Dockerfile",
    "build.remove": true,
  },
  docker_network: { ipamDriver: "default" },
  docker_volume: {
    "cluster.availability": "active",
    "cluster.scope": "single",
    "cluster.sharing": "none",
    "cluster.type": "block",
  },
};

export const tables: PackageTables = {
  // docker.Image is missing because it is Pulumi's own code, with no Terraform resource behind it.
  resources: {
    "docker:index/container:Container": { terraform: "docker_container", autoName: "name" },
    "docker:index/network:Network": { terraform: "docker_network", autoName: "name" },
    "docker:index/remoteImage:RemoteImage": { terraform: "docker_image" },
    "docker:index/tag:Tag": { terraform: "docker_tag" },
    "docker:index/volume:Volume": { terraform: "docker_volume", autoName: "name" },
  },
  functions: {
    "docker:index/getLogs:getLogs": "docker_logs",
    "docker:index/getNetwork:getNetwork": "docker_network",
    "docker:index/getRemoteImage:getRemoteImage": "docker_image",
  },
  defaults: ({ terraform }) => DEFAULTS[terraform] ?? {},
  names: {
    "docker_container.command": "command",
    "docker_container.network_data": "networkDatas",
    "docker_container.networks_advanced": "networksAdvanced",
    "provider.registry_auth": "registryAuth",
  },
};
