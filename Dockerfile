# docs/deploying.md says how to run it: Docker's default seccomp profile forbids io_uring.

FROM rust:1.95-bookworm AS build
WORKDIR /src
# RocksDB takes most of the time, and this layer is kept while the dependencies stay the same.
COPY .ci/install .ci/
COPY .cargo .cargo
COPY Makefile Cargo.toml Cargo.lock ./
COPY bench/Cargo.toml bench/
RUN mkdir src bench/src tests && touch src/lib.rs bench/src/main.rs tests/main.rs && make rocksdb
COPY . .
RUN make build && strip target/release/shrike

FROM debian:bookworm-slim
RUN useradd --uid 8108 --user-group shrike && install -d -o shrike -g shrike -m 700 /var/lib/shrike
COPY --from=build /src/target/release/shrike /usr/bin/
USER 8108:8108
ENV SHRIKE_DATA_DIR=/var/lib/shrike SHRIKE_LISTEN=0.0.0.0:8108
VOLUME /var/lib/shrike
EXPOSE 8108
ENTRYPOINT ["shrike"]
CMD ["serve"]
