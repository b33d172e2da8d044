"""A throwaway certificate authority, made with openssl."""

import subprocess

from tests.rig.programs import find


def make_certificate(folder, name, signed_by=None, host="localhost"):
    """Writes NAME.pem and NAME.key. With no signer it is an authority."""
    signing = (
        [
            *("-CA", f"{signed_by}.pem", "-CAkey", f"{signed_by}.key"),
            *("-addext", f"subjectAltName=DNS:{host}", "-addext", "basicConstraints=CA:false"),
        ]
        if signed_by
        else ["-addext", "keyUsage=keyCertSign"]
    )
    key = "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"
    request = find("openssl"), "req", "-x509", "-subj", f"/CN={name}", "-out", f"{name}.pem"
    subprocess.run([*request, *key, *signing], cwd=folder, check=True, capture_output=True)


def tls_lines(folder):
    """For a Mosquitto listener. Makes `ca`, and `server` and `client` signed by it."""
    make_certificate(folder, "ca")
    for name in ("server", "client"):
        make_certificate(folder, name, "ca")
    return [
        f"cafile {folder}/ca.pem",
        f"certfile {folder}/server.pem",
        f"keyfile {folder}/server.key",
    ]
