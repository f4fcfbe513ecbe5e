/** A group of regions with its own ARNs and DNS names. */
export interface Partition {
  name: string;
  dnsSuffix: string;
  regions: RegExp;
}

const PARTITIONS: readonly Partition[] = [
  {
    name: "aws",
    dnsSuffix: "amazonaws.com",
    regions: /^(af|ap|ca|eu|il|me|mx|sa|us)-(central|(north|south)?(east|west)?)-\d$/,
  },
  { name: "aws-us-gov", dnsSuffix: "amazonaws.com", regions: /^us-gov-(east|west)-\d$/ },
  { name: "aws-cn", dnsSuffix: "amazonaws.com.cn", regions: /^cn-north(west)?-\d$/ },
];

export const PARTITION_NAMES: readonly string[] = PARTITIONS.map(({ name }) => name);

export function partitionOf(region: string): Partition | undefined {
  return PARTITIONS.find(({ regions }) => regions.test(region));
}

/** The domain of instances' private host names, which the VPC's resolver answers itself. */
export function internalDomain(region: string): string {
  return region === "us-east-1" ? "ec2.internal" : `${region}.compute.internal`;
}

export function isAccountId(text: string): boolean {
  return /^\d{12}$/.test(text);
}
