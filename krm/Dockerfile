# The native binary as a container function. From the top of the checkout:
#
#   docker build --file krm/Dockerfile --tag holdfast .

FROM rust:1.95-alpine AS build
RUN apk add --no-cache musl-dev
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /source/target/release/holdfast /holdfast
USER 65534
ENTRYPOINT ["/holdfast"]
