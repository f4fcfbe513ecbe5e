/** Three sandboxes on the default Docker daemon, each with a database that only it can reach. */
import { DockerFleet } from "sandfleet/docker";

const fleet = new DockerFleet("tasks", {
  profile: "T0.H1.N2",
  count: 3,
  services: {
    default: { image: "python:3.12-slim", command: ["sleep", "infinity"], memory: "1g" },
    db: { image: "redis:7" },
  },
});

export const containerIds = fleet.containerIds;
