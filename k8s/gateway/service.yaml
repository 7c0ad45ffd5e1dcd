apiVersion: v1
kind: Service
metadata:
  name: gateway
spec:
  selector: {app.kubernetes.io/name: skillway-gateway}
  ports:
    - {name: http, port: 8080}
    - {name: grpc, port: 50051, appProtocol: kubernetes.io/h2c}
---
# One address for each replica: for Prometheus, and for gRPC clients that balance on their own.
apiVersion: v1
kind: Service
metadata:
  name: gateways
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: skillway-gateway}
  ports:
    - {name: http, port: 8080}
    - {name: grpc, port: 50051}
