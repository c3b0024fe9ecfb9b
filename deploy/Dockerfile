# From the repository's root: docker build -f deploy/Dockerfile -t homeward:0.1.0 .
FROM rust:1.95-trixie AS build
WORKDIR /src
COPY . .
RUN cargo build --locked --release --no-default-features

FROM debian:trixie-slim
# kubectl builds kustomizations. ssh-keygen and gpgv check signatures, and the first needs its user to have a name.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates gpgv kubectl openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 65532 --user-group --home-dir /tmp --no-create-home homeward
COPY --from=build /src/target/release/homeward /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["homeward"]
