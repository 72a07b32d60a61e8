# The native binary as a container function. From the top of the checkout:
#
#   docker build --file krm/Dockerfile --tag holdfast .

FROM rust:1.95-alpine AS build
RUN apk add --no-cache musl-dev
WORKDIR /source
COPY . .
RUN cargo build --release --locked
# kpt and kustomize start a function with `--user nobody`, a name that the image must know.
RUN mkdir /accounts \
 && echo 'nobody:x:65534:65534:nobody:/:/sbin/nologin' >/accounts/passwd \
 && echo 'nobody:x:65534:' >/accounts/group

FROM scratch
COPY --from=build /accounts/passwd /accounts/group /etc/
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /source/target/release/holdfast /holdfast
USER 65534
ENTRYPOINT ["/holdfast"]
