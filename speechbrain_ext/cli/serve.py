"""Serve a model over HTTP: /transcribe, OpenAI's /v1/audio/transcriptions, and a page with a microphone.

To require a key, set MANYVOICES_API_KEY.
"""

import argparse
import ipaddress
import os
import socket

from data_prep.errors import InputError
from speechbrain_ext.cli.options import at_least, define_model_options, open_recognizer, require_extra
from speechbrain_ext.serving.settings import Settings

KEY_VARIABLE = "MANYVOICES_API_KEY"


def define(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=run)
    define_model_options(parser)

    add = parser.add_argument_group("access").add_argument
    add("--host", default="127.0.0.1", help=f"default: %(default)s. One that others can reach needs {KEY_VARIABLE}")
    add("--port", type=at_least(0), default=8000, help="default: %(default)s")
    add("--allowed_hosts", metavar="NAME,...", default="", help="its names, besides localhost and IP addresses")
    add("--no_key", action="store_true", help="let anyone who can reach --host use it")
    add("--no_page", action="store_true", help="serve the API alone")

    add = parser.add_argument_group("limits").add_argument
    for name, what in (("requests", "at once"), ("upload_mb", "of one file"), ("seconds", "of one recording")):
        default = getattr(Settings, f"max_{name}")
        add(f"--max_{name}", type=at_least(1), metavar="N", default=default, help=f"{what}; default: {default}")


def run(options: argparse.Namespace) -> None:
    require_extra("serve", "fastapi", "uvicorn", "python_multipart", *([] if options.no_page else ["gradio"]))
    hosts = tuple(filter(None, map(str.strip, options.allowed_hosts.lower().split(","))))
    key = os.environ.get(KEY_VARIABLE, "").strip() or None
    settings = Settings(options.max_requests, options.max_upload_mb, options.max_seconds, key, hosts)
    with _bind(options.host, options.port, beyond_loopback=bool(key) or options.no_key) as listener:
        from speechbrain_ext.serving.app import Server

        server = Server(lambda: open_recognizer(options), settings, not options.no_page)
        host, port, *_ = listener.getsockname()
        print(f"Serving on http://{f'[{host}]' if ':' in host else host}:{port}", flush=True)
        server.run([listener])


def _bind(host: str, port: int, beyond_loopback: bool) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)[0]
        if not beyond_loopback and not ipaddress.ip_address(address[0]).is_loopback:
            raise InputError(f"Other machines can reach {host}. Set {KEY_VARIABLE}, or pass --no_key.")
        return socket.create_server((address[0], port), family=family)
    except (OSError, OverflowError, UnicodeError) as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error}. Pass another --host or --port.") from error
