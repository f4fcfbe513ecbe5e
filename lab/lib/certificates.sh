# The lab's certificate authority. It lives in the cache because the images trust it.

# create_authority FOLDER OPENSSL
create_authority() {
  OPENSSL_CONF=/dev/null "$2" req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 7300 \
    -subj "/CN=sandfleet lab CA" -keyout "$1/key.pem" -out "$1/ca.pem" \
    -addext basicConstraints=critical,CA:true -addext keyUsage=critical,keyCertSign,cRLSign
}

# issue_certificate FOLDER NAMES: writes ca.pem, cert.pem and key.pem, good for a server or a client.
# NAMES is in OpenSSL's form, such as DNS:example.test,IP:192.0.2.1.
issue_certificate() {
  "$LAB_ROOT/lib/issue-certificate" "$(item authority)" "$@"
}
