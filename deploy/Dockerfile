# From the root of the checkout: docker build --file deploy/Dockerfile --tag tenko .
FROM rust:1.95-trixie AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --package tenko

FROM debian:trixie-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates nats-server \
    && rm -r /var/lib/apt/lists \
    && useradd --uid 7420 --home-dir /data tenko \
    && install -d -o tenko -m 700 /data
COPY --from=build /src/target/release/tenko /usr/local/bin/
USER 7420
# On this address the hub does not start without TENKO_TOKEN.
ENV TENKO_DATA=/data TENKO_LISTEN=0.0.0.0:7420
VOLUME /data
EXPOSE 7420
ENTRYPOINT ["tenko"]
CMD ["serve"]
