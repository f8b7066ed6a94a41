package storage

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rdbtool/rdbtool/internal/dev/testserver"
)

// mockAWS gives out credentials that are named after their origin, and answers a HEAD with the key and region that signed it.
func mockAWS(w http.ResponseWriter, r *http.Request) {
	expires := time.Now().Add(time.Hour).UTC().Format(time.RFC3339)
	asJSON := func(key string) {
		_, _ = fmt.Fprintf(w, `{"Code":"Success","AccessKeyId":%q,"SecretAccessKey":"s","Token":"t","Expiration":%q}`, key, expires)
	}
	_, signer, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
	scope := strings.Split(signer+"//", "/")
	switch action := r.FormValue("Action"); {
	case r.Method == http.MethodHead:
		w.Header().Set("ETag", scope[0]+" "+scope[2])
		w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
		w.Header().Set("Content-Length", "0")
	case action != "":
		_, _ = fmt.Fprintf(w, `<%[1]sResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/"><%[1]sResult><Credentials><AccessKeyId>%s</AccessKeyId>`+
			`<SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken><Expiration>%s</Expiration></Credentials></%[1]sResult></%[1]sResponse>`,
			action, r.FormValue("RoleArn")+"-by-"+scope[0]+r.FormValue("WebIdentityToken"), expires)
	case r.URL.Path == "/container" && r.Header.Get("Authorization") == "pod":
		asJSON("container")
	case r.URL.Path == "/latest/api/token":
		_, _ = fmt.Fprint(w, "session")
	case r.Header.Get("X-aws-ec2-metadata-token") != "session":
		w.WriteHeader(http.StatusUnauthorized)
	case strings.HasSuffix(r.URL.Path, "/security-credentials/"):
		_, _ = fmt.Fprint(w, "role")
	default:
		asJSON("instance")
	}
}

func TestCredentialsComeFromWhereTheAWSProgramsLook(t *testing.T) {
	mock := httptest.NewServer(http.HandlerFunc(mockAWS))
	defer mock.Close()
	file := func(text string) string {
		path := filepath.Join(t.TempDir(), "file")
		must(t, os.WriteFile(path, []byte(text), 0o600))
		return path
	}
	config := file("\ufeff[profile ops]\r\nregion = eu-west-1\r\n[profile admin]\r\nrole_arn = admin\r\nsource_profile = ops\r\nregion = eu-north-1\r\n[profile mfa]\r\nrole_arn = x")
	keys := file("[ops]\naws_access_key_id = ops\naws_secret_access_key = s")
	profile := func(name string) []string {
		return []string{"AWS_PROFILE", name, "AWS_REGION", "", "AWS_CONFIG_FILE", config, "AWS_SHARED_CREDENTIALS_FILE", keys}
	}
	for want, variables := range map[string][]string{
		"variable eu-west-1":         append(profile("ops"), "AWS_ACCESS_KEY_ID", "variable", "AWS_SECRET_ACCESS_KEY", "s"),
		"ops eu-west-1":              profile("ops"),
		"admin-by-ops eu-north-1":    profile("admin"),
		"web-by-pod us-east-1":       {"AWS_WEB_IDENTITY_TOKEN_FILE", file("pod"), "AWS_ROLE_ARN", "web"},
		"container us-east-1":        {"AWS_CONTAINER_CREDENTIALS_FULL_URI", mock.URL + "/container", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", file("pod")},
		"instance us-east-1":         nil,
		`no AWS profile "typo"`:      profile("typo"),
		"needs a source_profile":     profile("mfa"),
		"set both":                   {"AWS_ACCESS_KEY_ID", "half"},
		"getting AWS credentials: 4": {"AWS_CONTAINER_CREDENTIALS_FULL_URI", mock.URL + "/container"},
	} {
		t.Run(want, func(t *testing.T) {
			testserver.UseS3(t, mock.URL) // which makes it the metadata service too
			variables = append([]string{"AWS_ACCESS_KEY_ID", "", "AWS_SECRET_ACCESS_KEY", "", "AWS_EC2_METADATA_DISABLED", ""}, variables...)
			for i := 0; i < len(variables); i += 2 {
				t.Setenv(variables[i], variables[i+1])
			}
			if info, err := TreeOf(t.Context(), inBucket).Stat(inBucket + "x"); err != nil {
				wantError(t, err, want)
			} else if got := info.(*entry).etag; got != want {
				t.Errorf("signed by %q", got)
			}
		})
	}
}
