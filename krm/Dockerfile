# The image of the function, the gate, the Job and its copy. From the top of the checkout:
#
#   docker build --file krm/Dockerfile --tag holdfast .

FROM rust:1.95-bookworm AS build
RUN apt-get update && apt-get install --yes --no-install-recommends musl-tools
WORKDIR /source
COPY . .
RUN binary=$(scripts/build-binary) && scripts/build-image "$binary" /image

FROM scratch
COPY --from=build /image /
ENV PATH=/bin
USER 65534
ENTRYPOINT ["/holdfast"]
