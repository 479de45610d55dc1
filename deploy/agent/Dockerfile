# From the repository's root: docker build -f deploy/agent/Dockerfile -t fabricscope-agent .
FROM rust:1-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --profile agent --locked -p fabricscope-agent

FROM debian:bookworm-slim
COPY --from=build /src/target/agent/fabricscope-agent /usr/bin/fabricscope-agent
USER 65532:65532
EXPOSE 9780
ENTRYPOINT ["fabricscope-agent"]
CMD ["--listen", "0.0.0.0:9780"]
