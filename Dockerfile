# Untested: this file has never been built. docs/install.md says how it is meant to be used.
FROM rust:1.95-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends jq
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package wakeline && packaging/notices >THIRD-PARTY-NOTICES

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates libssl3 zlib1g \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /var/lib/wakeline --shell /usr/sbin/nologin wakeline
COPY --from=build /source/target/release/wakeline /usr/local/bin/
COPY --from=build /source/LICENSE /source/THIRD-PARTY-NOTICES /usr/share/doc/wakeline/
USER 10001
WORKDIR /var/lib/wakeline
VOLUME /var/lib/wakeline
ENTRYPOINT ["wakeline"]
CMD ["run"]
