# Made by: mesograph submit deploy/kubernetes.toml --date 2027-01-01
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: mesograph
spec:
  podSelector:
    matchLabels:
      mesograph/network: private
  policyTypes:
  - Ingress
  ingress:
  - from:
    - podSelector:
        matchLabels:
          mesograph/network: private
---
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: kubernetes-20270101-3fa9c1
  labels:
    mesograph/network: private
spec:
  job:
    spec:
      containers:
      - name: runner
        image: my-registry/mesograph:0.2.0
        args:
        - mesograph
        - run
        - --submitted
        - '{"job":"communities","input":"s3://my-bucket/edges/{date}","output":"s3://my-bucket/communities/{date}","options":{"previous":"latest"},"cluster":{"kubernetes":{"workers":8,"threads":4,"memory":"16GiB","image":"my-registry/mesograph:0.2.0","secrets":["s3-credentials"]}}}'
        - --date
        - '2027-01-01'
        resources:
          requests:
            cpu: '1'
            memory: '4294967296'
          limits:
            memory: '4294967296'
        envFrom:
        - secretRef:
            name: s3-credentials
      restartPolicy: Never
  cluster:
    spec:
      worker:
        replicas: 8
        spec:
          containers:
          - name: worker
            image: my-registry/mesograph:0.2.0
            args:
            - dask
            - worker
            - --name
            - $(DASK_WORKER_NAME)
            - --nthreads
            - '4'
            - --memory-limit
            - 16GiB
            - --no-dashboard
            resources:
              requests:
                cpu: '4'
                memory: '17179869184'
              limits:
                memory: '17179869184'
            envFrom:
            - secretRef:
                name: s3-credentials
      scheduler:
        spec:
          containers:
          - name: scheduler
            image: my-registry/mesograph:0.2.0
            args:
            - dask
            - scheduler
            - --port
            - '8786'
            - --dashboard-address
            - 127.0.0.1:8787
            resources:
              requests:
                cpu: '1'
                memory: '4294967296'
              limits:
                memory: '4294967296'
            envFrom:
            - secretRef:
                name: s3-credentials
            ports:
            - name: tcp-comm
              containerPort: 8786
              protocol: TCP
            readinessProbe:
              tcpSocket:
                port: tcp-comm
        service:
          type: ClusterIP
          selector:
            dask.org/cluster-name: kubernetes-20270101-3fa9c1
            dask.org/component: scheduler
          ports:
          - name: tcp-comm
            protocol: TCP
            port: 8786
            targetPort: tcp-comm
