apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
spec:
  # No `replicas`: the autoscaler keeps at least two, and an apply must not undo its work.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: skillway-gateway}
  template:
    metadata:
      labels: {app.kubernetes.io/name: skillway-gateway}
    spec:
      automountServiceAccountToken: false
      # Variables made from Services' names could be read as options.
      enableServiceLinks: false
      # The notice below, and 120 s for requests in flight. Jobs are handed to the other replicas.
      terminationGracePeriodSeconds: 140
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: skillway-gateway}
      containers:
        - name: gateway
          image: skillway
          args:
            - gateway
            - --http=0.0.0.0:8080
            - --grpc=0.0.0.0:50051
            # A skill's nested calls must come back to the very gateway that called it.
            - --advertise=$(POD_IP)
            - --config=/etc/skillway/gateway.yaml
            # Time for load balancers to drop this pod.
            - --drain-notice=10
            - --log-format=json
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: CONSUL_HTTP_ADDR, value: "consul-agent.consul.svc:8500"}
            - {name: CONSUL_HTTP_TOKEN, valueFrom: {secretKeyRef: {name: consul-token, key: token}}}
            - {name: SKILLWAY_STORE, valueFrom: {secretKeyRef: {name: gateway-store, key: url}}}
          envFrom:
            # For SKILLWAY_MODEL_URL, SKILLWAY_MODEL, SKILLWAY_MODEL_API_KEY and OTEL_*.
            - secretRef: {name: gateway-environment, optional: true}
          ports:
            - {name: http, containerPort: 8080}
            - {name: grpc, containerPort: 50051}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            # A gateway uses about one core at most, so it grows by replicas.
            requests: {cpu: 500m, memory: 384Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/skillway}
            - {name: keys, mountPath: /etc/skillway-keys}
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: gateway-config}}
        - {name: keys, secret: {secretName: gateway-keys}}
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
