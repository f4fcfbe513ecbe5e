# The image of reap-cronjob.yaml. From the project's folder:
#   npm pack
#   docker build --file deploy/Dockerfile --tag registry.example.org/sandfleet:latest .
FROM pulumi/pulumi-base:3.248.0 AS pulumi

FROM node:22-bookworm-slim
COPY --from=pulumi /etc/ssl/certs /etc/ssl/certs
COPY --from=pulumi /pulumi/bin /usr/local/bin
COPY sandfleet-*.tgz /tmp/
# Pulumi fetches the providers that a stack names into HOME when it first destroys one.
RUN npm install --global --ignore-scripts /tmp/sandfleet-*.tgz && rm -r /tmp/sandfleet-*.tgz /root/.npm
USER 1000
ENTRYPOINT ["sandfleet"]
