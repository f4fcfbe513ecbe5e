import type { PackageTables } from "../package-tables.js";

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
  names: {
    "docker_container.command": "command",
    "docker_container.network_data": "networkDatas",
    "docker_container.networks_advanced": "networksAdvanced",
    "provider.registry_auth": "registryAuth",
  },
};
