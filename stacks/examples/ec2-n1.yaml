# Only the listed domains, over HTTP and HTTPS.
# Put in your own account, region and AMI. An AMI needs the SSM agent, curl, tar and Perl, as Ubuntu's have.
version: 1
name: ec2-n1
profile: T0.H3.N1
backend: ec2
allow:
  - packages.example.org
  - "*.files.example.org"
ttl: 1h
services:
  default:
    image: ami-0123456789abcdef0
    cpus: 2
    memory: 2g
ec2:
  accountId: "123456789012"
  region: us-east-1
  gateway:
    image: ami-0fedcba9876543210
