# A skill needs no Service: gateways learn each pod's address from Consul.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: get-weather
spec:
  replicas: 2
  # Gateways have found a new pod before an old one drains.
  minReadySeconds: 5
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/component: skill}
  template:
    metadata:
      labels: {app.kubernetes.io/component: skill}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Keep it 35 s above the contract's timeout. Calls in flight finish, and a job's outcome may
      # then have to wait for a gateway to take over from a dead one.
      terminationGracePeriodSeconds: 65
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
            matchLabels: {app.kubernetes.io/component: skill}
      containers:
        - name: skill
          image: skillway
          args:
            - serve
            - skillway.skill_services.examples.weather_v1
            - --only=get_weather
            - --listen=0.0.0.0:50100
            - --advertise=$(POD_IP)
            - --log-format=json
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: CONSUL_HTTP_ADDR, value: "consul-agent.consul.svc:8500"}
            - {name: CONSUL_HTTP_TOKEN, valueFrom: {secretKeyRef: {name: consul-token, key: token}}}
          envFrom:
            # For the skill's own settings, and OTEL_*.
            - secretRef: {name: skill-environment, optional: true}
          ports:
            - {name: grpc, containerPort: 50100}
          startupProbe:
            grpc: {port: 50100}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            grpc: {port: 50100}
            periodSeconds: 5
            timeoutSeconds: 3
          # It fails while the event loop or a skill's threads are stuck, but not during a drain.
          # Keep the minute that it allows above any time for which a handler may block.
          livenessProbe:
            grpc: {port: 50100, service: liveness}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: get-weather
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: skill}
