# Nothing outside the sandbox but SSM and the run's own bucket.
# Put in your own account, region and AMI. An AMI needs the SSM agent, curl, tar and Perl, as Ubuntu's have.
version: 1
name: ec2-n2
profile: T0.H3.N2
backend: ec2
ttl: 1h
services:
  default:
    image: ami-0123456789abcdef0
    cpus: 2
    memory: 2g
ec2:
  accountId: "123456789012"
  region: us-east-1
