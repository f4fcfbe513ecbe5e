/** A name from a back end as one harmless path component. */
export function fileName(name: string): string {
  return name.replace(/[^\w.-]/g, "_").replace(/^\./, "_");
}
