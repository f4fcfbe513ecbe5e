/** A certificate authority that can vouch for the inspected names and nothing else. */
import { createHash, generateKeyPairSync, type KeyObject, randomBytes, sign, X509Certificate } from "node:crypto";
import { AsnConvert, OctetString } from "@peculiar/asn1-schema";
import * as x509 from "@peculiar/asn1-x509";
import { wildcardOf } from "../../core/domains.js";

const ECDSA_WITH_SHA256 = "1.2.840.10045.4.3.2";
const COMMON_NAME = "2.5.4.3";
const DAY_MS = 86_400_000;
/** Beyond the longest time limit of a run. */
const VALID_DAYS = 397;

export interface Authority {
  /** The authority's certificate and key, in PEM form. */
  authority: string;
  /** A certificate for all of the names, and its key. */
  site: string;
}

interface Party {
  name: x509.Name;
  publicKey: KeyObject;
  privateKey: KeyObject;
}

const ellipticKeys = (): Omit<Party, "name"> => generateKeyPairSync("ec", { namedCurve: "P-256" });

function newParty(commonName: string, keys: Omit<Party, "name">): Party {
  const value = new x509.AttributeValue({ utf8String: commonName });
  const part = new x509.RelativeDistinguishedName([new x509.AttributeTypeAndValue({ type: COMMON_NAME, value })]);
  return { name: new x509.Name([part]), ...keys };
}

const bytes = (data: Uint8Array): ArrayBuffer => new Uint8Array(data).buffer;
const publicKeyOf = ({ publicKey }: Party): Buffer => publicKey.export({ type: "spki", format: "der" });
const keyIdOf = (party: Party): Buffer => createHash("sha256").update(publicKeyOf(party)).digest().subarray(0, 20);

function extension(extnID: string, critical: boolean, value: object): x509.Extension {
  return new x509.Extension({ extnID, critical, extnValue: new OctetString(AsnConvert.serialize(value)) });
}

/** The certificate, followed by its key. */
function issue(subject: Party, issuer: Party, extensions: x509.Extension[]): string {
  const signatureAlgorithm = new x509.AlgorithmIdentifier({ algorithm: ECDSA_WITH_SHA256 });
  const keyIdentifier = new x509.KeyIdentifier(keyIdOf(issuer));
  const tbsCertificate = new x509.TBSCertificate({
    version: x509.Version.v3,
    // The first byte keeps the number positive.
    serialNumber: bytes(Buffer.concat([Buffer.of(1), randomBytes(15)])),
    signature: signatureAlgorithm,
    issuer: issuer.name,
    subject: subject.name,
    validity: new x509.Validity({
      // A sandbox's clock may be behind this machine's.
      notBefore: new Date(Date.now() - DAY_MS),
      notAfter: new Date(Date.now() + (VALID_DAYS - 1) * DAY_MS),
    }),
    subjectPublicKeyInfo: AsnConvert.parse(publicKeyOf(subject), x509.SubjectPublicKeyInfo),
    extensions: new x509.Extensions([
      ...extensions,
      extension(x509.id_ce_subjectKeyIdentifier, false, new x509.SubjectKeyIdentifier(keyIdOf(subject))),
      extension(x509.id_ce_authorityKeyIdentifier, false, new x509.AuthorityKeyIdentifier({ keyIdentifier })),
    ]),
  });
  const signatureValue = bytes(sign("sha256", Buffer.from(AsnConvert.serialize(tbsCertificate)), issuer.privateKey));
  const certificate = new x509.Certificate({ tbsCertificate, signatureAlgorithm, signatureValue });
  const text = new X509Certificate(Buffer.from(AsnConvert.serialize(certificate))).toString();
  return `${text}${subject.privateKey.export({ type: "pkcs8", format: "pem" })}`;
}

/** A constraint covers a name and all below it; X.509 has nothing narrower that every client reads alike. */
function constraintsFor(patterns: readonly string[]): x509.NameConstraints {
  const subtrees = (names: Partial<x509.GeneralName>[]): x509.GeneralSubtrees =>
    new x509.GeneralSubtrees(names.map((name) => new x509.GeneralSubtree({ base: new x509.GeneralName(name) })));
  const domains = new Set(patterns.map((pattern) => pattern.slice(wildcardOf(pattern).length)));
  return new x509.NameConstraints({
    permittedSubtrees: subtrees([...domains].map((dNSName) => ({ dNSName }))),
    excludedSubtrees: subtrees([{ iPAddress: "0.0.0.0/0" }, { iPAddress: "::/0" }]),
  });
}

export function createAuthority(patterns: readonly string[]): Authority {
  const root = newParty(`sandfleet gateway ${randomBytes(4).toString("hex")}`, ellipticKeys());
  const authority = issue(root, root, [
    extension(x509.id_ce_basicConstraints, true, new x509.BasicConstraints({ cA: true, pathLenConstraint: 0 })),
    extension(x509.id_ce_keyUsage, true, new x509.KeyUsage(x509.KeyUsageFlags.keyCertSign)),
    extension(x509.id_ce_nameConstraints, true, constraintsFor(patterns)),
  ]);
  const names = [...new Set(patterns.map((pattern) => pattern.replace("**.", "*.")))];
  const alternatives = new x509.SubjectAlternativeName(names.map((dNSName) => new x509.GeneralName({ dNSName })));
  // HAProxy reuses this key in the certificates that it signs for `**.`. With any but an RSA key, version 2.6 then picks
  // Diffie-Hellman parameters that OpenSSL 3 refuses, and drops the first connection to each name.
  const hasDeepPattern = patterns.some((pattern) => wildcardOf(pattern) === "**.");
  const siteKeys = hasDeepPattern ? generateKeyPairSync("rsa", { modulusLength: 2048 }) : ellipticKeys();
  const site = issue(newParty("sandfleet gateway", siteKeys), root, [
    extension(x509.id_ce_basicConstraints, true, new x509.BasicConstraints()),
    extension(x509.id_ce_keyUsage, true, new x509.KeyUsage(x509.KeyUsageFlags.digitalSignature)),
    extension(x509.id_ce_extKeyUsage, false, new x509.ExtendedKeyUsage([x509.id_kp_serverAuth])),
    extension(x509.id_ce_subjectAltName, false, alternatives),
  ]);
  return { authority, site };
}
