# The operator and the engine, in one image. Build it from the repository's root:
#   docker build -f deploy/Dockerfile -t weir:0.1.0 .
FROM node:22-slim AS dependencies
WORKDIR /opt/weir
COPY package.json package-lock.json ./
RUN npm ci --omit=dev --ignore-scripts --no-audit --no-fund

FROM dependencies AS build
RUN npm install --ignore-scripts --no-audit --no-fund
COPY . .
RUN npm run build

FROM node:22-slim
COPY --from=dependencies /opt/weir/node_modules /opt/weir/node_modules
COPY --from=build /opt/weir/package.json /opt/weir/LICENSE /opt/weir/
COPY --from=build /opt/weir/dist /opt/weir/dist
RUN ln -s /opt/weir/dist/cli/main.js /usr/local/bin/weir
# In a pod, /tmp is the only place that can be written to.
ENV NODE_ENV=production HOME=/tmp
WORKDIR /tmp
# By number, so that the kubelet can tell that it is not root.
USER 1000:1000
EXPOSE 8080
ENTRYPOINT ["weir"]
