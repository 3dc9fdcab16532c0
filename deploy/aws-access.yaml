AWSTemplateFormatVersion: "2010-09-09"
Description: >-
  The roles and the security group that cluster.yaml names. Ray's own defaults open SSH to everyone, give the head
  every bucket in the account, and give the workers none.

Parameters:
  SshFrom:
    Type: String
    Description: The addresses that may connect by SSH, such as 203.0.113.5/32.
  Bucket:
    Type: String
    Default: ""
    Description: The S3 bucket that holds corpora and results, if there is one.

Conditions:
  HasBucket: {"Fn::Not": [{"Fn::Equals": [{Ref: Bucket}, ""]}]}

Resources:
  # In the region's default VPC.
  Group:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupName: raysearch
      GroupDescription: SSH from outside, and anything between the nodes
      SecurityGroupIngress:
        - {IpProtocol: tcp, FromPort: 22, ToPort: 22, CidrIp: {Ref: SshFrom}}
  BetweenNodes:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      GroupId: {"Fn::GetAtt": [Group, GroupId]}
      SourceSecurityGroupId: {"Fn::GetAtt": [Group, GroupId]}
      IpProtocol: "-1"

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: ec2.amazonaws.com}}
  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: ec2.amazonaws.com}}
      Policies:
        - PolicyName: autoscale
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["ec2:Describe*", "ec2:RunInstances"]
                Resource: "*"
              - Effect: Allow
                Action: "ec2:CreateTags"
                Resource: "*"
                Condition: {StringEquals: {"ec2:CreateAction": RunInstances}}
              - Effect: Allow
                Action: ["ec2:CreateTags", "ec2:StartInstances", "ec2:StopInstances", "ec2:TerminateInstances"]
                Resource: "*"
                Condition: {"Null": {"aws:ResourceTag/ray-cluster-name": "false"}}
              - Effect: Allow
                Action: "iam:PassRole"
                Resource: {"Fn::GetAtt": [WorkerRole, Arn]}
              # The account's first spot request makes this role.
              - Effect: Allow
                Action: "iam:CreateServiceLinkedRole"
                Resource: "*"
                Condition: {StringEquals: {"iam:AWSServiceName": spot.amazonaws.com}}
              # To look up the image that cluster.yaml names.
              - Effect: Allow
                Action: "ssm:GetParameters"
                Resource: "arn:aws:ssm:*:*:parameter/aws/service/*"
  BucketAccess:
    Type: AWS::IAM::Policy
    Condition: HasBucket
    Properties:
      PolicyName: bucket
      Roles: [{Ref: HeadRole}, {Ref: WorkerRole}]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["s3:ListBucket", "s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"]
            Resource: [{"Fn::Sub": "arn:aws:s3:::${Bucket}"}, {"Fn::Sub": "arn:aws:s3:::${Bucket}/*"}]

  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: raysearch-head, Roles: [{Ref: HeadRole}]}
  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: raysearch-worker, Roles: [{Ref: WorkerRole}]}

Outputs:
  SecurityGroupId:
    Description: For SecurityGroupIds in cluster.yaml.
    Value: {"Fn::GetAtt": [Group, GroupId]}
