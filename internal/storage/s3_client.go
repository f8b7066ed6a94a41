package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"gopkg.in/ini.v1"
)

// instanceTimeout is short, since on most machines nothing answers at the metadata address.
const instanceTimeout = 2 * time.Second

type s3Client struct {
	minio.Core
	isAnonymous bool
	pageSize    int // of a listing
}

// A profile is a section of the AWS config and credentials files.
type profile struct {
	name   string
	values map[string]string
}

func readProfile(name string) (profile, error) {
	p := profile{name, map[string]string{}}
	home, _ := os.UserHomeDir() // a service may have none
	for _, file := range [][2]string{{"AWS_CONFIG_FILE", "config"}, {"AWS_SHARED_CREDENTIALS_FILE", "credentials"}} {
		path := os.Getenv(file[0])
		if path == "" && home != "" {
			path = filepath.Join(home, ".aws", file[1])
		}
		sections, err := ini.LoadSources(ini.LoadOptions{AllowNestedValues: true}, path)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) && os.Getenv(file[0]) == "" {
			continue
		} else if err != nil {
			return p, fmt.Errorf("%q cannot be read as a file of AWS profiles", path) // the cause quotes a line, which may be a key
		}
		for _, section := range []string{name, "profile " + name} {
			for _, key := range sections.Section(section).Keys() {
				p.values[key.Name()] = key.Value()
			}
		}
	}
	if len(p.values) == 0 && name != "default" {
		return p, fmt.Errorf("there is no AWS profile %q", name)
	}
	return p, nil
}

// newS3Client takes its settings from where the AWS programs do.
func newS3Client(ctx context.Context, transport *http.Transport) (*s3Client, error) {
	p, err := readProfile(cmp.Or(os.Getenv("AWS_PROFILE"), "default"))
	if err != nil {
		return nil, err
	}
	region := cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), p.values["region"])
	endpoint, err := url.Parse(endpointOf("s3", region, p))
	if err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || strings.Trim(endpoint.Path, "/") != "" {
		return nil, errors.New("the S3 endpoint (AWS_ENDPOINT_URL) must be https://HOST[:PORT] or http://HOST[:PORT]")
	}
	finder := credentialFinder{&credentials.CredContext{Client: &http.Client{Transport: transport}, Context: ctx}, endpointOf("sts", region, p), region}
	found, err := finder.find(p)
	if err != nil {
		return nil, fmt.Errorf("getting AWS credentials: %s", anyQuery.ReplaceAllString(err.Error(), "?***"))
	}
	client := &s3Client{isAnonymous: found == nil, pageSize: 1000} // the most that S3 gives
	if client.isAnonymous {
		found = credentials.NewStatic("", "", "", credentials.SignatureAnonymous)
	}
	if client.Client, err = minio.New(endpoint.Host, &minio.Options{Creds: found, Secure: endpoint.Scheme == "https", Transport: transport, Region: region}); err != nil {
		return nil, err
	}
	client.SetS3EnableDualstack(false) // as in the AWS programs; a private endpoint has no such name
	return client, nil
}

func endpointOf(service, region string, p profile) string {
	host := strings.TrimSuffix(service+"."+region, ".") + ".amazonaws.com"
	if strings.HasPrefix(region, "cn-") {
		host += ".cn"
	}
	return cmp.Or(os.Getenv("AWS_ENDPOINT_URL_"+strings.ToUpper(service)), os.Getenv("AWS_ENDPOINT_URL"), p.values["endpoint_url"], "https://"+host)
}

type credentialFinder struct {
	*credentials.CredContext
	sts, region string
}

// find returns nil if there are no credentials. Those that are set up and fail are an error: the
// next in line would be somebody else's.
func (f credentialFinder) find(p profile) (*credentials.Credentials, error) {
	switch id, secret := os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("AWS_SECRET_ACCESS_KEY"); {
	case id != "" && secret != "":
		return credentials.NewStaticV4(id, secret, os.Getenv("AWS_SESSION_TOKEN")), nil
	case id != "" || secret != "":
		return nil, errors.New("set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	case os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE") != "":
		return f.try(&credentials.IAM{Endpoint: f.sts})
	case p.values["role_arn"] != "":
		return f.assumeRole(p)
	case p.hasCredentials():
		return f.try(&credentials.FileAWSCredentials{Profile: p.name})
	case os.Getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") != "" || os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI") != "":
		return f.try(&credentials.IAM{Client: withoutProxy(stallTimeout)})
	case strings.EqualFold(os.Getenv("AWS_EC2_METADATA_DISABLED"), "true"):
		return nil, nil
	}
	endpoint := strings.TrimSuffix(os.Getenv("AWS_EC2_METADATA_SERVICE_ENDPOINT"), "/")
	found, _ := f.try(&credentials.IAM{Endpoint: endpoint, Client: withoutProxy(instanceTimeout)}) // most machines have no role
	return found, nil
}

func withoutProxy(timeout time.Duration) *http.Client {
	return &http.Client{Timeout: timeout, Transport: &http.Transport{}}
}

func (p profile) hasCredentials() bool {
	return p.values["aws_access_key_id"]+p.values["credential_process"]+p.values["sso_role_name"] != ""
}

func (f credentialFinder) try(provider credentials.Provider) (*credentials.Credentials, error) {
	found := credentials.New(provider)
	if _, err := found.GetWithContext(f.CredContext); err != nil {
		return nil, err
	}
	return found, nil
}

func (f credentialFinder) assumeRole(p profile) (*credentials.Credentials, error) {
	from, err := readProfile(cmp.Or(p.values["source_profile"], p.name))
	if err != nil {
		return nil, err
	}
	if p.values["source_profile"] == "" || p.values["mfa_serial"] != "" || !from.hasCredentials() {
		return nil, fmt.Errorf("the role of the profile %q needs a source_profile with credentials of its own, and no MFA; "+
			"otherwise, set the variables that aws configure export-credentials --format env prints", p.name)
	}
	own, err := (&credentials.FileAWSCredentials{Profile: from.name}).RetrieveWithCredContext(f.CredContext)
	if err != nil {
		return nil, err
	}
	return f.try(&credentials.STSAssumeRole{STSEndpoint: f.sts, Options: credentials.STSAssumeRoleOptions{
		AccessKey: own.AccessKeyID, SecretKey: own.SecretAccessKey, SessionToken: own.SessionToken, Location: cmp.Or(f.region, "us-east-1"),
		RoleARN: p.values["role_arn"], RoleSessionName: cmp.Or(p.values["role_session_name"], "rdbtool"), ExternalID: p.values["external_id"],
	}})
}

// An s3Error is the answer of a store, or the lack of one, in an operator's words.
type s3Error struct {
	text   string
	status int
	code   string
}

func (e *s3Error) Error() string { return e.text }

func (e *s3Error) Is(target error) bool {
	return target == fs.ErrNotExist && e.code == minio.NoSuchKey || target == fs.ErrPermission && e.status == http.StatusForbidden
}

func statusOf(err error) int {
	if answer, ok := errors.AsType[*s3Error](err); ok {
		return answer.status
	}
	return 0
}

// explain turns an error of the library, which may be nil, into an s3Error.
func (c *s3Client) explain(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return &s3Error{text: fmt.Sprintf("no answer from %s: %v", c.EndpointURL().Host, failure.Err)}
	}
	answer, ok := errors.AsType[minio.ErrorResponse](err)
	if !ok {
		return &s3Error{text: err.Error()}
	}
	text := fmt.Sprintf("%.300s (%s)", strings.TrimSuffix(answer.Error(), "."), answer.Code)
	switch {
	case answer.Region != "" && (answer.StatusCode == http.StatusMovedPermanently || answer.Code == minio.AuthorizationHeaderMalformed):
		text += "; set AWS_REGION=" + answer.Region
	case answer.StatusCode == http.StatusForbidden && c.isAnonymous:
		text += "; no AWS credentials were found: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
	}
	return &s3Error{text, answer.StatusCode, answer.Code}
}
