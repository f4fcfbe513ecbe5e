export const CONTAINER = "docker:index/container:Container";
export const NETWORK = "docker:index/network:Network";
export const VOLUME = "docker:index/volume:Volume";
export const IMAGE = "docker:index/remoteImage:RemoteImage";
export const PROVIDER = "pulumi:providers:docker";
/** A part of a compose file that could not be read. */
export const UNREAD = "compose:index:Unread";
/** The network that a Harbor task declares. */
export const HARBOR_NETWORK = "harbor:index:Network";
/** On a compose file's image: the build contexts that are not within the project's folder. */
export const OUTSIDE_CONTEXTS = "compose:outsideContexts";
