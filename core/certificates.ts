import { X509Certificate } from "node:crypto";

const CERTIFICATE = /-----BEGIN CERTIFICATE-----([\w+/=\s]+)-----END CERTIFICATE-----/g;

/** The certificates in a PEM text, each in one canonical form, and without any key that stands beside them. */
export function pemCertificates(text: string): string[] {
  return [...text.matchAll(CERTIFICATE)].map(([, content = ""]) => {
    const lines = content.replace(/\s/g, "").match(/.{1,64}/g) ?? [];
    return `-----BEGIN CERTIFICATE-----\n${lines.join("\n")}\n-----END CERTIFICATE-----\n`;
  });
}

export function describeCertificate(pem: string): string {
  const { subject = "", fingerprint256 } = new X509Certificate(pem);
  return `${subject.replaceAll("\n", ", ")} (SHA-256 ${fingerprint256})`;
}
