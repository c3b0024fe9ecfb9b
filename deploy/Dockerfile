# From the repository's root: docker build -f deploy/Dockerfile -t homeward:0.1.0 .
FROM rust:1.95-trixie AS build
WORKDIR /src
COPY . .
RUN cargo build --locked --release --no-default-features

# Debian has neither of these. They need no library but glibc.
FROM mambaorg/micromamba:2 AS programs
RUN micromamba create --yes --prefix /tmp/programs --channel conda-forge kubernetes-helm=4 go-sops=3

FROM debian:trixie-slim
# kubectl builds kustomizations. ssh-keygen and gpgv check signatures, and the first needs its user to have a name.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates gpgv kubectl openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 65532 --user-group --home-dir /tmp --no-create-home homeward
COPY --from=programs /tmp/programs/bin/helm /tmp/programs/bin/sops /usr/local/bin/
COPY --from=build /src/target/release/homeward /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["homeward"]
