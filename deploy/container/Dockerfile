# From the top of the repository: docker build -f deploy/container/Dockerfile -t forewarn:0.1.0 .
FROM python:3.14-slim-trixie AS build
# "[train]" adds the trainer.
ARG EXTRAS=""
WORKDIR /src
COPY . .
RUN python -m venv /opt/forewarn \
    && /opt/forewarn/bin/pip install --no-cache-dir --constraint constraints.txt ".${EXTRAS}"

FROM python:3.14-slim-trixie
COPY --from=build /opt/forewarn /opt/forewarn
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp forewarn \
    && install -d -o forewarn -g forewarn -m 700 /var/lib/forewarn /models
ENV PATH=/opt/forewarn/bin:$PATH PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /var/lib/forewarn
VOLUME /var/lib/forewarn
EXPOSE 9788
HEALTHCHECK --start-period=10m CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1:9788'); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["forewarn"]
CMD ["serve", "--config", "/etc/forewarn/forewarn.toml", "--state", "/var/lib/forewarn", "--listen", "0.0.0.0:9788"]
