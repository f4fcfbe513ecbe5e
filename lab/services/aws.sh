# moto in place of AWS, with the real AWS provider. lab/aws adds what moto lacks.

require_service docker

AWS_ADDRESS=192.0.2.1
AWS_PORT=4566
AWS_LAB_REGION=us-east-1

install_aws() {
  conda_packages aws-provider terraform-provider-aws=6.46.0
  conda_packages moto moto=5.1.22
  [[ ! -v LAB_SEEN[inspect] ]] || inspect_packages ec2 inspect-ec2-sandbox==0.1.1
}

start_aws() {
  local folder=$SANDFLEET_LAB_DIR/aws s3_name=s3.$AWS_LAB_REGION.amazonaws.com
  local address=$AWS_ADDRESS port=$AWS_PORT region=$AWS_LAB_REGION
  # Each VPC's router joins this network, which leads to the lab's whole internet. What an instance reaches is the product's doing.
  docker network create --subnet "${address%.*}.0/24" --gateway "$address" \
    --opt com.docker.network.bridge.enable_icc=false lab-aws >/dev/null

  # inspect-ec2-sandbox takes no endpoint for S3, so that name must lead to the lab.
  issue_certificate "$folder" "DNS:$s3_name"
  { cat /etc/hosts && echo "$address $s3_name"; } >"$folder/hosts"
  mount --bind "$folder/hosts" /etc/hosts

  unset "${!AWS_@}"
  export AWS_ENDPOINT_URL=http://$address:$port AWS_REGION=$region AWS_DEFAULT_REGION=$region
  # S3 Control puts the account's id before the host, which must therefore be a name.
  export AWS_ENDPOINT_URL_S3_CONTROL=http://aws.loopback.test:$port
  export AWS_ACCESS_KEY_ID=lab AWS_SECRET_ACCESS_KEY=lab AWS_EC2_METADATA_DISABLED=true
  export AWS_CONFIG_FILE=/dev/null AWS_SHARED_CREDENTIALS_FILE=/dev/null AWS_CA_BUNDLE=$SANDFLEET_LAB_CA

  start_process aws env "PYTHONPATH=$LAB_ROOT/aws" PYTHONDONTWRITEBYTECODE=1 MOTO_IAM_LOAD_MANAGED_POLICIES=true \
    "$(item moto)/bin/python" -m server "$address" "$port" "$folder"
  expose_as boto3-python "$(item moto)/bin/python"
  terraform_plugin aws @pulumi/aws aws-provider
  wait_until aws is_listening "$address" "$port"
}
