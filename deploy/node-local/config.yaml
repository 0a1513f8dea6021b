# yaml-language-server: $schema=../../config/config.schema.json
# Rules for the agents whose User-Agent does not give their release.
clients:
  # - { userAgent: '^node-agent/', version: '1.20' }
