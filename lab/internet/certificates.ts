import { execFile } from "node:child_process";
import { mkdirSync } from "node:fs";
import { mkdtemp, readFile } from "node:fs/promises";
import { join } from "node:path";
import { createSecureContext, type SecureContext, type SecureContextOptions, type TlsOptions } from "node:tls";
import { promisify } from "node:util";

/** Issues a certificate for whichever name a client asks for. */
export class Certificates {
  private readonly contexts = new Map<string, Promise<SecureContext>>();

  constructor(
    private readonly issuer: string,
    private readonly authority: string,
    private readonly folder: string,
  ) {
    mkdirSync(folder, { recursive: true });
  }

  /** A client that sends no server name gets a certificate for `addresses`. */
  async serverOptions(addresses: string[]): Promise<TlsOptions> {
    return {
      ...(await this.issue(addresses.map((address) => `IP:${address}`).join(","))),
      SNICallback: (name, done) => {
        // Other characters have a meaning in OpenSSL's list of names.
        if (!/^[\w.-]+$/.test(name)) return done(null);
        this.contextFor(name).then((context) => done(null, context), done);
      },
    };
  }

  private contextFor(name: string): Promise<SecureContext> {
    const context = this.contexts.get(name) ?? this.certificateFor(name).then(createSecureContext);
    this.contexts.set(name, context);
    return context;
  }

  private async certificateFor(name: string): Promise<SecureContextOptions> {
    if (name === "wrong-name.certificate.test") return this.issue("DNS:another.test");
    if (name !== "self-signed.certificate.test") return this.issue(`DNS:${name}`);
    const request = ["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc", "-keyout", "-"];
    const subject = ["-subj", `/CN=${name}`, "-addext", `subjectAltName=DNS:${name}`, "-config", "/dev/null"];
    const { stdout } = await promisify(execFile)("openssl", [...request, ...subject]);
    return { key: stdout, cert: stdout };
  }

  private async issue(names: string): Promise<SecureContextOptions> {
    const folder = await mkdtemp(join(this.folder, "site-"));
    await promisify(execFile)(this.issuer, [this.authority, folder, names]);
    return { key: await readFile(join(folder, "key.pem")), cert: await readFile(join(folder, "cert.pem")) };
  }
}
