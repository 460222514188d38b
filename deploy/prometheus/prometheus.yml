global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

# Names are looked up in DNS so that every replica of a scaled service is scraped.
scrape_configs:
  - job_name: ingest
    dns_sd_configs: [{names: [ingest], type: A, port: 8710}]
  - job_name: encoder
    dns_sd_configs: [{names: [encoder], type: A, port: 8710}]
  - job_name: denoiser
    dns_sd_configs: [{names: [denoiser], type: A, port: 8710}]
  - job_name: classifier
    dns_sd_configs: [{names: [classifier], type: A, port: 8710}]
  - job_name: recommender
    dns_sd_configs: [{names: [recommender], type: A, port: 8710}]
  - job_name: trainer
    dns_sd_configs: [{names: [trainer], type: A, port: 8710}]
  - job_name: console
    dns_sd_configs: [{names: [console], type: A, port: 8710}]
