# From the root of the repository: docker build -f integrations/beside/deploy/Dockerfile -t nodepack-controller .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
COPY integrations/go.mod integrations/go.sum integrations/
RUN go -C integrations mod download
COPY . .
ARG TARGETARCH
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go -C integrations build -trimpath -o /controller ./beside/cmd/controller

FROM scratch
COPY --from=build /controller /controller
USER 65532:65532
ENTRYPOINT ["/controller"]
