/** What every key of the Compose specification means for a review. A key that is in no list is unproven too. */
const names = (list: string): readonly string[] => list.trim().split(/\s+/);

export interface KeyDecisions {
  /** Becomes part of the resource graph. */
  judged: readonly string[];
  /** Cannot widen the sandbox, whatever its value. */
  harmless: readonly string[];
  /** Has an effect that no rule can weigh. */
  unproven: readonly string[];
}

export const COMPOSE_KEYS = {
  file: {
    judged: names("configs include networks secrets services volumes"),
    harmless: names("models name version"),
    unproven: [],
  },
  service: {
    judged: names(`build cap_add cap_drop cgroup cgroup_parent command configs cpu_quota cpus deploy
      device_cgroup_rules devices dns entrypoint env_file environment extends extra_hosts gpus healthcheck ipc logging
      mem_limit memswap_limit network_mode networks pid ports post_start pre_stop privileged read_only runtime secrets
      security_opt sysctls use_api_socket user userns_mode uts volumes volumes_from`),
    harmless: names(`attach blkio_config container_name cpu_count cpu_percent cpu_period cpu_shares cpuset depends_on
      develop dns_opt dns_search domainname expose group_add hostname image init isolation label_file labels links
      mac_address mem_reservation mem_swappiness oom_kill_disable oom_score_adj pids_limit platform profiles
      pull_policy pull_refresh_after restart scale shm_size stdin_open stop_grace_period stop_signal storage_opt tmpfs
      tty ulimits working_dir`),
    unproven: names(
      "annotations cpu_rt_period cpu_rt_runtime credential_spec external_links models pre_start provider",
    ),
  },
  build: {
    judged: names("args dockerfile_inline entitlements network privileged secrets ssh"),
    harmless: names(`additional_contexts cache_from cache_to context dockerfile extra_hosts isolation labels no_cache
      no_cache_filter platforms provenance pull sbom shm_size tags target ulimits`),
    unproven: [],
  },
  deploy: {
    judged: names("resources"),
    harmless: names("endpoint_mode labels mode placement replicas restart_policy rollback_config update_config"),
    unproven: [],
  },
  endpoint: {
    judged: names("driver_opts"),
    harmless: names("aliases gw_priority interface_name ipv4_address ipv6_address mac_address priority"),
    unproven: names("link_local_ips"),
  },
  network: {
    judged: names("driver driver_opts enable_ipv6 external internal ipam name"),
    harmless: names("attachable enable_ipv4 labels"),
    unproven: [],
  },
  volume: { judged: names("driver driver_opts external name"), harmless: names("labels"), unproven: [] },
} as const satisfies Record<string, KeyDecisions>;

export function isUnderstood({ judged, harmless }: KeyDecisions, key: string): boolean {
  return judged.includes(key) || harmless.includes(key);
}
