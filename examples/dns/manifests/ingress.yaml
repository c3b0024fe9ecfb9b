# As it is on blue. ExternalDNS makes a weighted Route 53 record of it.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: news
  annotations:
    external-dns.alpha.kubernetes.io/set-identifier: blue
    external-dns.alpha.kubernetes.io/aws-weight: "100"
    external-dns.alpha.kubernetes.io/ttl: "60"
spec:
  rules:
    - host: news.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend: {service: {name: news, port: {number: 80}}}
