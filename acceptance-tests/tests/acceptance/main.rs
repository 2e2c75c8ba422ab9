//! The provider under real CLIs against real services.
