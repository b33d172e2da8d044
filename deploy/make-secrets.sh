#!/bin/sh
# Makes a certificate authority, the broker's certificate, and a random password for each login.
# Run it again to renew the certificate or after adding a user: the authority and passwords stay.
set -eu

if [ $# -lt 2 ]; then
  echo "usage: $0 FOLDER HOST...  (each name or address by which clients reach the broker)" >&2
  exit 2
fi
folder=$1
shift
names=
for host; do
  case $host in
    '' | *[!A-Za-z0-9.:_-]*) echo "error: '$host' is not a host name or an address" >&2; exit 2 ;;
    *:*) kind=IP ;;
    *[!0-9.]*) kind=DNS ;;
    *) kind=IP ;;
  esac
  names=${names:+$names,}$kind:$host
done
users=$(sed -n 's/^user  *//p' "$(dirname "$0")/mosquitto/acl")

if [ ! -e "$folder/ca.key" ] && [ -n "$(ls -A -- "$folder" 2>/dev/null)" ]; then
  echo "error: $folder holds other files; name a new folder, as it will be closed to others" >&2
  exit 2
fi

umask 077
mkdir -p -- "$folder"
cd -- "$folder"

certify() {
  name=$1
  shift
  [ -e "$name.key" ] || openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out "$name.key"
  openssl req -x509 -key "$name.key" -subj "/CN=Forewarn $name" -out "$name.pem" "$@"
}
[ -e ca.pem ] || certify ca -days 3650 -addext keyUsage=critical,keyCertSign
certify server -days 825 -CA ca.pem -CAkey ca.key -addext "subjectAltName=$names" \
  -addext basicConstraints=critical,CA:false -addext extendedKeyUsage=serverAuth

for user in $users grafana; do
  [ -s "$user.password" ] || openssl rand -hex 16 >"$user.password"
done
# Mosquitto's salted SHA-512 form, so that the host of a container needs no mosquitto_passwd.
for user in $users; do
  salt=$(openssl rand -base64 12)
  hash=$({ tr -d '\r\n' <"$user.password"; echo "$salt" | openssl base64 -d; } |
    openssl dgst -sha512 -binary | openssl base64 -A)
  echo "$user:\$6\$$salt\$$hash"
done >passwords

# Containers run as other users and are handed single files, so it is the folder that is closed.
chmod 700 .
chmod 644 ca.pem server.pem server.key passwords ./*.password
echo "The certificates and passwords are in $folder."
