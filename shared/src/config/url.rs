//! `mysql://user:password@host:port?ssl-mode=…`. No message from here repeats the password.

use std::{fmt, path::PathBuf};

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::{Host, Url};

use super::env::{Environment, expand};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MysqlUrl {
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: Secret,
    pub tls: Tls,
}

/// Text that no formatter prints.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("***")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tls {
    pub mode: TlsMode,
    /// The authorities to trust, instead of the system's.
    pub ca: Option<PathBuf>,
    /// The client's certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

/// The `mysql` client's `--ssl-mode`, weakest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum TlsMode {
    Disabled,
    #[default]
    Preferred,
    Required,
    VerifyCa,
    VerifyIdentity,
}

const FORM: &str = "write it as mysql://user:password@host:3306, with any of `/ ? # %` in the \
                    password percent-encoded or the password in a ${VARIABLE}";

impl MysqlUrl {
    /// Variables that stand for the user or password may hold any character.
    pub(super) fn from_template(template: &str, environment: Environment) -> Result<Self, String> {
        let credentials_start = template.find("://").unwrap_or(template.len());
        let (scheme, rest) = template.split_at(credentials_start);
        let (credentials, address) = rest.split_at(rest.rfind('@').unwrap_or(0));
        let encoded = |name: &str| {
            environment(name).map(|value| utf8_percent_encode(&value, NON_ALPHANUMERIC).to_string())
        };
        let parts = [
            expand(scheme, environment)?,
            expand(credentials, &encoded)?,
            expand(address, environment)?,
        ];
        parts.concat().parse()
    }
}

impl std::str::FromStr for MysqlUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let url = Url::parse(text).map_err(|error| format!("bad URL ({error}); {FORM}"))?;
        if url.scheme() != "mysql" {
            return Err(format!("only mysql:// data sources are supported; {FORM}"));
        }
        // An `@` that has slipped past the host means that part of the password is there too.
        if url.fragment().is_some() || url[url::Position::BeforePath..].contains('@') {
            return Err(format!("bad URL; {FORM}"));
        }
        if !matches!(url.path(), "" | "/") {
            return Err("the URL names a schema; remove it, and name schemas in `pairs`".into());
        }
        let host = match url.host() {
            Some(Host::Ipv6(address)) => address.to_string(),
            Some(host) => host.to_string(),
            None => return Err(format!("the URL has no host; {FORM}")),
        };
        if url.username().is_empty() {
            return Err(format!("the URL has no user; {FORM}"));
        }
        let decode = |text| match percent_decode_str(text).decode_utf8() {
            Ok(text) => Ok(text.into_owned()),
            Err(_) => Err(format!("bad percent-encoding; {FORM}")),
        };
        Ok(Self {
            host,
            port: url.port().unwrap_or(3306),
            user: decode(url.username())?,
            password: Secret(decode(url.password().unwrap_or_default())?),
            tls: tls_options(&url)?,
        })
    }
}

fn tls_options(url: &Url) -> Result<Tls, String> {
    let (mut mode, mut ca, mut certificate, mut key) = (None, None, None, None);
    for (name, value) in url.query_pairs() {
        match name.replace('_', "-").as_str() {
            "ssl-mode" => mode = Some(tls_mode(&value)?),
            "ssl-ca" => ca = Some(PathBuf::from(&*value)),
            "ssl-cert" => certificate = Some(PathBuf::from(&*value)),
            "ssl-key" => key = Some(PathBuf::from(&*value)),
            _ => {
                return Err(format!(
                    "unknown URL option `{name}`; use ssl-mode, ssl-ca, ssl-cert or ssl-key"
                ));
            }
        }
    }
    if certificate.is_some() != key.is_some() {
        return Err("ssl-cert and ssl-key go together; give both".into());
    }
    let mode = mode.unwrap_or(if ca.is_some() { TlsMode::VerifyCa } else { TlsMode::Preferred });
    if ca.is_some() && mode < TlsMode::VerifyCa {
        return Err("this ssl-mode ignores ssl-ca; use verify_ca or verify_identity".into());
    }
    Ok(Tls { mode, ca, identity: certificate.zip(key) })
}

fn tls_mode(text: &str) -> Result<TlsMode, String> {
    match text.to_ascii_lowercase().replace('-', "_").as_str() {
        "disabled" => Ok(TlsMode::Disabled),
        "preferred" => Ok(TlsMode::Preferred),
        "required" => Ok(TlsMode::Required),
        "verify_ca" => Ok(TlsMode::VerifyCa),
        "verify_identity" => Ok(TlsMode::VerifyIdentity),
        _ => Err(format!(
            "unknown ssl-mode `{text}`; use disabled, preferred, required, verify_ca or \
             verify_identity"
        )),
    }
}

impl fmt::Display for MysqlUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}:{}", self.user, self.host, self.port)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_from_the_environment_may_hold_anything() {
        let password = "p@ss/w:rd#?%41 ${x}é";
        let template = "mysql://sync:${PASSWORD}@db:3307?ssl-mode=REQUIRED";
        let url = MysqlUrl::from_template(template, &|_| Some(password.into())).unwrap();
        assert_eq!(url.password.reveal(), password);
        assert_eq!(url.to_string(), "sync@db:3307");
        assert_eq!(url.tls.mode, TlsMode::Required);
    }

    #[test]
    fn a_variable_may_hold_the_whole_url() {
        let url = MysqlUrl::from_template("${URL}", &|_| Some("mysql://u:a%40b@[::1]".into()));
        let url = url.unwrap();
        assert_eq!((url.password.reveal(), &*url.host, url.port), ("a@b", "::1", 3306));
    }

    #[test]
    fn errors_never_repeat_the_password() {
        for password in ["12/hunter", "12?hunter", "12#hunter", "x/hunter", "%ffhunter"] {
            let error = format!("mysql://u:{password}@db").parse::<MysqlUrl>().unwrap_err();
            assert!(!error.contains("hunter"), "{error}");
        }
    }
}
