import { GVISOR_URL, SHA512 } from "../../core/backends/kubernetes/index.js";
import { InputError } from "../../core/errors.js";
import { GVISOR_NODE } from "./names.js";

export interface NodeSetup {
  url: string;
  sha512: string;
  podPids: number;
}

const RUNTIME = "plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.runsc";

/**
 * On AL2023, nodeadm writes containerd's configuration, cloud-init runs the script, and only then does containerd start.
 * A node joins even if the script fails, so the label that attracts sandboxes is written last.
 * The rules know this text from policy-packs/reviewed.
 */
export function nodeUserData({ url, sha512, podPids }: NodeSetup): string {
  if (!GVISOR_URL.test(url) || !SHA512.test(sha512) || !Number.isInteger(podPids)) {
    throw new InputError({
      message: "the gVisor release has a bad address or checksum, or the process limit is not a whole number",
      fix: "Give a plain HTTPS address, and the SHA-512 of gvisor.tar.bz2 in lower case.",
    });
  }
  return `MIME-Version: 1.0
Content-Type: multipart/mixed; boundary="PART"

--PART
Content-Type: application/node.eks.aws

apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec:
  kubelet:
    config:
      podPidsLimit: ${podPids}
  containerd:
    config: |
      [${RUNTIME}]
      runtime_type = "io.containerd.runsc.v1"
      [${RUNTIME}.options]
      TypeUrl = "io.containerd.runsc.v1.options"
      ConfigPath = "/etc/containerd/runsc.toml"

--PART
Content-Type: text/x-shellscript

#!/bin/bash
set -euo pipefail
url='${url}'
sha512='${sha512}'
archive=$(mktemp)
curl --fail --silent --show-error --location --retry 5 --output "$archive" "$url"
echo "$sha512  $archive" | sha512sum --check
command -v bzip2 || dnf install --assumeyes bzip2
tar --extract --bzip2 --no-same-owner --file "$archive" --directory /usr/local/bin
chmod -R a+rX /usr/local/bin
test -x /usr/local/bin/runsc -a -x /usr/local/bin/containerd-shim-runsc-v1
mkdir -p /etc/containerd /etc/eks/nodeadm.d
cat >/etc/containerd/runsc.toml <<'CONFIG'
[runsc_config]
systemd-cgroup = "true"
CONFIG
cat >/etc/eks/nodeadm.d/gvisor.yaml <<'CONFIG'
apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec:
  kubelet:
    flags: ["--node-labels=${GVISOR_NODE}=true"]
CONFIG

--PART--
`;
}
