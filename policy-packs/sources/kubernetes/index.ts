export { graphOfHelmValues, isHelmValues } from "./helm-values.js";
export { graphOfManifests } from "./manifests.js";
