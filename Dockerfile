# Alpine, because this runs on old nodes: glibc 2.34 and later start threads with clone3, which the seccomp profile of
# old container runtimes refuses.
FROM node:24-alpine AS build
WORKDIR /build
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY tsconfig.json tsconfig.build.json ./
COPY src src
RUN npm run build
# TypeScript is also an optional peer of a dependency, and would stay without the second flag.
RUN npm prune --omit=dev --omit=optional --ignore-scripts --no-audit --no-fund

FROM node:24-alpine
WORKDIR /app
COPY --from=build /build/package.json ./
COPY --from=build /build/node_modules node_modules
COPY --from=build /build/dist dist
COPY config config
# The proxy writes here and nowhere else unless told to, so the root file system can be read-only. Mount a volume on it.
ENV KUBE_SKEW_PROXY_STATE_DIR=/var/lib/kube-skew-proxy
# Node 24's young generation would otherwise grow by some 75 MiB under load.
ENV NODE_OPTIONS=--max-semi-space-size=16
# A number, so that a kubelet can check runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["node", "/app/dist/cli/main.js"]
