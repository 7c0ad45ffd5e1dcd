apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: consul-server
spec:
  serviceName: consul-server
  replicas: 3
  podManagementPolicy: Parallel
  minReadySeconds: 15
  selector:
    matchLabels: {app.kubernetes.io/name: consul-server}
  template:
    metadata:
      labels: {app.kubernetes.io/name: consul-server}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 100
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: consul-server}
      containers:
        - name: consul
          image: hashicorp/consul
          command: [consul]
          args:
            - agent
            - -server
            - -bootstrap-expect=3
            # By default, a server that has been off for a week refuses to start.
            - -hcl=server_rejoin_age_max="87600h"
            - -node=$(POD_NAME)
            - -advertise=$(POD_IP)
            - -data-dir=/consul/data
            - -config-file=/etc/consul/consul.hcl
            - -config-file=/etc/consul-secrets/secrets.hcl
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          ports:
            - {name: http, containerPort: 8500}
            - {name: rpc, containerPort: 8300}
            - {name: gossip-tcp, containerPort: 8301}
            - {name: gossip-udp, containerPort: 8301, protocol: UDP}
          readinessProbe:
            # Ready once it knows a leader: the status is 200 even without one.
            exec:
              command: [sh, -c, "wget -qO- http://127.0.0.1:8500/v1/status/leader | grep -q :"]
            periodSeconds: 3
            timeoutSeconds: 3
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /consul/data}
            - {name: tmp, mountPath: /tmp}
            - {name: config, mountPath: /etc/consul}
            - {name: secrets, mountPath: /etc/consul-secrets}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: config, configMap: {name: consul}}
        - {name: secrets, secret: {secretName: consul-agent}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 5Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: consul-server
spec:
  clusterIP: None
  # Servers must find each other before any is ready.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: consul-server}
  ports:
    - {name: rpc, port: 8300}
    - {name: gossip-tcp, port: 8301}
    - {name: gossip-udp, port: 8301, protocol: UDP}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: consul-server
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: consul-server}
