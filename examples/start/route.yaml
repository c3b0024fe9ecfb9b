# The route of the demo, on blue. It names no Gateway, since nothing in a sandbox would accept it.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: shop
spec:
  rules:
    - backendRefs:
        - {name: shop-blue, port: 80, weight: 1}
        - {name: shop-green, port: 80, weight: 0}
