# From the repository's root: docker build -f deploy/Dockerfile -t fabricscope .
# Add --build-arg FEATURES=--no-default-features for the build without Kafka.
FROM rust:1-bookworm AS build
ARG FEATURES=
WORKDIR /src
COPY . .
RUN cargo build --profile dist --locked -p fabricscope $FEATURES

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libibumad3 \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 65532 -g 65532 /var/lib/fabricscope
COPY --from=build /src/target/dist/fabricscope /usr/bin/fabricscope
USER 65532:65532
WORKDIR /var/lib/fabricscope
VOLUME /var/lib/fabricscope
EXPOSE 9780
ENTRYPOINT ["fabricscope"]
CMD ["run", "--listen", "0.0.0.0:9780"]
