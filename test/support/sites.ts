/** What the lab's stand-in internet serves, and what it was asked. */
import { mkdirSync, readFileSync } from "node:fs";
import { execa } from "execa";
import { labFile } from "./lab.js";

export function requestsServed() {
  const lines = readFileSync(labFile("http.log"), "utf8").split("\n");
  return lines.filter(Boolean).map((line) => JSON.parse(line));
}

/** A package named demo for pip (/simple), npm (/npm/) and apt (/debian), and the repository /repo.git. */
export async function publishPackages(host: string) {
  const folder = labFile(`www/${host}`);
  mkdirSync(folder, { recursive: true });
  const script = `mkdir -p simple/demo npm debian build/package build/deb/DEBIAN build/deb/usr/share build/demo-1.0.dist-info
    cd build
    echo 'print("from pip")' > demo.py
    printf 'Metadata-Version: 2.1\\nName: demo\\nVersion: 1.0\\n' > demo-1.0.dist-info/METADATA
    printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n' > demo-1.0.dist-info/WHEEL
    touch demo-1.0.dist-info/RECORD
    python3 -m zipfile -c ../demo-1.0-py3-none-any.whl demo.py demo-1.0.dist-info
    echo '<a href="/demo-1.0-py3-none-any.whl">demo-1.0-py3-none-any.whl</a>' > ../simple/demo/index.html

    echo 'console.log("from npm")' > package/index.js
    echo '{"name":"demo","version":"1.0.0"}' > package/package.json
    tar czf ../npm/demo.tgz package
    version='{"name":"demo","version":"1.0.0","dist":{"tarball":"https://${host}/npm/demo.tgz"}}'
    echo '{"name":"demo","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":'$version'}}' > ../npm/demo

    echo 'from apt' > deb/usr/share/demo
    printf 'Package: demo\\nVersion: 1.0\\nArchitecture: all\\nMaintainer: lab\\nDescription: demo\\n' > deb/DEBIAN/control
    chmod 755 deb/DEBIAN
    dpkg-deb -Zgzip --build deb ../debian/demo.deb
    { cat deb/DEBIAN/control; echo 'Filename: demo.deb'; echo "Size: $(wc -c < ../debian/demo.deb)"
      echo "SHA256: $(sha256sum < ../debian/demo.deb | cut -d' ' -f1)"; } > ../debian/Packages

    git init -q work
    git -C work -c user.name=lab -c user.email=lab@example.org commit -q --allow-empty -m 'from git'
    git clone -q --bare work ../repo.git`;
  await execa("sh", ["-ec", script], { cwd: folder });
}
