# The server. See docs/serving.md.
FROM python:3.14-slim

WORKDIR /src
COPY . .
RUN pip install --no-cache-dir ".[serve]" && install -d -m 1777 /cache

# Only its owner can read a model's weights, so the image must work under any user id.
USER 1000
WORKDIR /cache
ENV HOME=/cache USER=manyvoices HF_HUB_DISABLE_TELEMETRY=1
EXPOSE 8000
HEALTHCHECK --start-period=5m CMD ["python", "-c", "import json, sys, urllib.request as r; sys.exit(not json.load(r.urlopen('http://127.0.0.1:8000/health'))['model_loaded'])"]

# On this address the server does not start without MANYVOICES_API_KEY, or else --no_key.
ENTRYPOINT ["manyvoices", "serve", "--host", "0.0.0.0"]
CMD ["--model", "/model"]
