# The image of the function, the gate, the Job and its copy. From the top of the checkout:
#
#   docker build --file krm/Dockerfile --tag holdfast .

FROM rust:1.95-alpine AS build
RUN apk add --no-cache musl-dev
WORKDIR /source
COPY . .
RUN cargo build --release --locked

# A copy needs a shell and rsync. kpt and kustomize start a function with `--user nobody`, a name that Alpine knows.
FROM alpine:3.23
RUN apk add --no-cache rsync
COPY --from=build /source/target/release/holdfast /holdfast
USER 65534
ENTRYPOINT ["/holdfast"]
