# `./dev demo` sets the two variables; it also leaves them in .dev/demo.env.
data_sources:
  hangzhou: { url: "${SOURCE_URL}" }
  virginia: { url: "${TARGET_URL}" }

channels:
  shop:
    pipelines:
      out:
        source: hangzhou
        target: virginia
        pairs:
          - source: shop.*
